---
pgduel_agent_key: /etc/pgduel/agent.key
pgduel_agent_tuner: /usr/local/bin/pgduel-quiet
pgduel_agent_calibration: /var/log/pgduel-calibration.txt
pgduel_agent_calibration_dir: /var/lib/pgduel-calibration
