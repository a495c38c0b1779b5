---
pgduel_labels: {}
pgduel_cache_size: 20GB
# For quiet timing, at the price of power and of automatic updates. Setting it back undoes that.
pgduel_tune: false
# The PostgreSQL with which a new host must get known answers right, as a source for --base. Empty skips that.
pgduel_calibrate_with: release:18.6
