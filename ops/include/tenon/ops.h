// Every operator.
#pragma once

#include "tenon/activations.h"
#include "tenon/copies.h"
#include "tenon/factories.h"
#include "tenon/indexing.h"
#include "tenon/layers.h"
#include "tenon/losses.h"
#include "tenon/moe.h"
#include "tenon/neighbours.h"
#include "tenon/norms.h"
#include "tenon/order.h"
#include "tenon/pointwise.h"
#include "tenon/products.h"
#include "tenon/random.h"
#include "tenon/reductions.h"
#include "tenon/resize.h"
#include "tenon/views.h"
