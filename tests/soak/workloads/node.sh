# Runs /usr/bin/node
node "$WORKLOADS/node.cjs"
