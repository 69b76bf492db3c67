/* The table of commands: name and summary. */
#pragma once

#include "cli/cli.h"

/* In cli/, and part of `varhold` itself. */
#define CLI_STORE_COMMANDS(X)                                                    \
    X(launch, "Start servers and workers on this machine, and keep them going")  \
    X(join, "Take one place in a job of Slurm, mpirun, Kubernetes or TF_CONFIG") \
    X(ps, "Serve one shard of a store")                                          \
    X(status, "Show what the servers and workers are doing")                     \
    X(stop, "Make the servers store what they hold and exit")                    \
    X(check, "Verify a store, and salvage what is whole")                        \
    X(key, "Make, share or rotate the cluster's key")                            \
    X(ls, "List variables")                                                      \
    X(get, "Print a variable, or write it to a file")                            \
    X(put, "Create or assign a variable from a file")                            \
    X(rm, "Delete variables")                                                    \
    X(save, "Write the store to a checkpoint, while training goes on")           \
    X(restore, "Load a checkpoint into the store")

/* In cli/graph/, and part of `varhold-graph`, which `varhold` runs: only these load BLAS. */
#define CLI_GRAPH_COMMANDS(X)                                      \
    X(train, "Train a model on data from files")                   \
    X(eval, "Evaluate a model on data from files")                 \
    X(run, "Run a model once")                                     \
    X(worker, "Run the parts of graphs that sessions place on it") \
    X(export, "Write a model with its trained values")             \
    X(inspect, "Describe a model, or list, verify or compare checkpoints")

#define CLI_DECLARE(name, summary) extern const cli_command cli_##name;
CLI_STORE_COMMANDS(CLI_DECLARE)
CLI_GRAPH_COMMANDS(CLI_DECLARE)
#undef CLI_DECLARE
