"""Writes a partitioned Parquet table, and sums it up. Nothing in it is particular to dfs.

    spark-submit sales.py webhdfs://127.0.0.1:9870/sales
"""
import sys

from pyspark.sql import SparkSession

table = sys.argv[1]
spark = SparkSession.builder.appName("sales").getOrCreate()

sales = spark.range(30_000, numPartitions=2).selectExpr(
    "id AS amount", "elt(int(id % 3) + 1, 'New York', 'Łódź', '50%+;') AS shop")
sales.write.partitionBy("shop").parquet(table)

for shop, total in sorted(spark.read.parquet(table).groupBy("shop").sum("amount").collect()):
    print(shop, total)
spark.stop()
