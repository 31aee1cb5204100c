"""The built-in back ends. They are reached by name, through `metricprop.create`."""
