"""The adapters for EC2, EKS, IAM, Lambda, SSM and Pricing. They turn SDK errors into `AwsError`."""
