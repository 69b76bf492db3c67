# shellcheck shell=bash
serve ps:7070
