"""What the public class is made of: a sum of terms, its loading, and its verdicts."""
