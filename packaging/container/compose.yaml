# A Litecoin node and a pool. docs/containers.md has the steps.
name: assay

x-restrictions: &restrictions
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  node:
    <<: *restrictions
    build: {context: ../.., dockerfile: Containerfile, target: litecoind}
    command:
      - -datadir=/data
      - -disablewallet
      - -prune=5000
      - -printtoconsole
      - -rpccookiefile=/cookie/cookie
      - -rpcbind=0.0.0.0 # no port is published, so only the pool reaches it
      - -rpcallowip=0.0.0.0/0
      - -rpcport=9332
    volumes: ["node:/data", "cookie:/cookie"]
    stop_grace_period: 5m

  pool:
    <<: *restrictions
    build: {context: ../.., dockerfile: Containerfile, target: assay}
    depends_on: [node]
    environment:
      DASHBOARD_PASSWORD: ${DASHBOARD_PASSWORD:?choose a password for the dashboard}
    ports:
      - "${STRATUM_IP:?this machine's address on the miners' network}:3333:3333"
      - "127.0.0.1:8080:8080"
    volumes: ["pool:/data", "cookie:/cookie:ro", "./settings:/etc/assay:ro,z"]
    stop_grace_period: 15s

volumes:
  node:
  pool:
  cookie:
