# shellcheck shell=bash
varhold run model.meta --data store --fetch hidden/bias
varhold run saved_model --data store --fetch factor
