"""Tables, drift and charts of fitted bins."""
