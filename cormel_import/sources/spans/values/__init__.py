"""Hold nested values of any type as columns, whether they come from JSON or from a data frame.

The readers of Jaeger, Zipkin and tables work on these columns, so that no span becomes a Python
object. Only a value in an unusual form does, once for each distinct one.
"""
