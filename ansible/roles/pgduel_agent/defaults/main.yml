---
pgduel_labels: {}
pgduel_cache_size: 20GB
# For quiet timing, at the price of power and of automatic updates. Setting it back undoes that.
pgduel_tune: false
