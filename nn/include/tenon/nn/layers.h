// The built-in modules. They have PyTorch's names, members, defaults and initialisation.
#pragma once

#include "tenon/nn/activations.h"
#include "tenon/nn/attention.h"
#include "tenon/nn/convolution.h"
#include "tenon/nn/dropout.h"
#include "tenon/nn/linear.h"
#include "tenon/nn/losses.h"
#include "tenon/nn/norms.h"
#include "tenon/nn/pooling.h"
#include "tenon/nn/recurrent.h"
#include "tenon/nn/reshaping.h"
#include "tenon/nn/sync_batch_norm.h"
