# shellcheck shell=bash
install_varhold
