"""CorMel trees in a running database: appending, labelling and reading them."""
