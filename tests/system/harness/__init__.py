"""The system tests' harness: real and mock nodes, a wrapper for the binary under test, and an independent miner."""
