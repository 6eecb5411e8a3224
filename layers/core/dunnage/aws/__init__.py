"""EC2, EKS, SSM and prices. SDK errors become our own here."""
