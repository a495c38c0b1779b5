---
pgduel_agent_key: /etc/pgduel/agent.key
pgduel_agent_tuner: /usr/local/bin/pgduel-quiet
