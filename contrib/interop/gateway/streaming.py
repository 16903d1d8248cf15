"""Usage: spark-submit streaming.py DIRECTORY. Streams Parquet files twice. The second query must go on from the first one's checkpoint."""

import sys

from pyspark.sql import SparkSession

top = sys.argv[1]
spark = SparkSession.builder.getOrCreate()
for start in (0, 1000):
    spark.range(start, start + 1000, numPartitions=2).write.mode("append").parquet(f"{top}/in")
    numbers = spark.readStream.schema("id long").parquet(f"{top}/in").dropDuplicates()  # which keeps state
    query = numbers.writeStream.trigger(availableNow=True).start(f"{top}/out", format="parquet", checkpointLocation=f"{top}/checkpoint")
    query.awaitTermination()
    print(*spark.read.parquet(f"{top}/out").selectExpr("count(*)", "sum(id)").first())
