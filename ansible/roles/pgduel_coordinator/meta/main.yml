---
dependencies:
  - pgduel_binary
