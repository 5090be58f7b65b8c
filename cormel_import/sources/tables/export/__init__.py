"""Write any graph as Parquet files, with a mapping that loads them again to an equal graph."""
