"""Labels stored texts: folders of Parquet parts, and what Spark and Ray share."""
