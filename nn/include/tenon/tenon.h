// The whole of Tenon.
#pragma once

#include <iostream>

#include "tenon/autograd.h"
#include "tenon/check_op.h"
#include "tenon/data/loader.h"
#include "tenon/data/mnist.h"
#include "tenon/debugging.h"
#include "tenon/function.h"
#include "tenon/gradcheck.h"
#include "tenon/memory.h"
#include "tenon/nn/clip_grad.h"
#include "tenon/nn/init.h"
#include "tenon/nn/layers.h"
#include "tenon/nn/module.h"
#include "tenon/nn/moving_average.h"
#include "tenon/nn/sequential.h"
#include "tenon/nn/summary.h"
#include "tenon/op.h"
#include "tenon/ops.h"
#include "tenon/optim/optimizers.h"
#include "tenon/optim/schedulers.h"
#include "tenon/parallel.h"
#include "tenon/profiler.h"
#include "tenon/saved_tensors.h"
#include "tenon/state_dict.h"
#include "tenon/tensor.h"
