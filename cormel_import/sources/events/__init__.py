"""Read application events, derive statuses from them, and account for each one.

An *event* is an application's log record of how one transaction ended. Events come from the
monitoring system FUM, usually as an *extract*: a saved Elasticsearch response. An event *names* a
CorMel transaction by its session (`DcxId`) and transaction number (`TrxNb`), and thereby names a
tree. Its status is `OK`, `KO` (failed), any other text, or missing.
"""
