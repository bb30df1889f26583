"""The frozen networks. Only this folder knows a family's depths and tokens."""
