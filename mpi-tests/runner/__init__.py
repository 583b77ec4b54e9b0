"""Builds the programs of mpi-tests/, runs them under any launcher, and checks the results."""
