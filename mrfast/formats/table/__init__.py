"""Code shared by the table formats: Arrow and Parquet decoding, and output schemas."""
