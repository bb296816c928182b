"""HTTP and S3 services that record what they are asked to do."""
