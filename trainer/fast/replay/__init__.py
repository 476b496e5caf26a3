"""A replay buffer of arrays for DQN and SAC, and the loop that trains from it."""
