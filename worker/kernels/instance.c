#include "worker/kernels/instance.h"
