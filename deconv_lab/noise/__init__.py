"""Noise laws, stated or learned."""
