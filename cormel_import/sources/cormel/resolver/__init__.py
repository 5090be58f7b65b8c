"""Deduplicate CorMel segments and assign their node ids."""
