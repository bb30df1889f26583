"""Heads that score for a person, a group or everyone.

After Chen, Strafforello, Maerten, Tuytelaars and Wagemans, "On the Role of Individual
Differences in Current Approaches to Computational Image Aesthetics", BMVC 2025.
"""
