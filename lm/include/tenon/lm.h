// Published language models; link tenon::lm. See docs/language-models.md.
#pragma once

#include "tenon/lm/adapter.h"
#include "tenon/lm/causal_lm.h"
#include "tenon/lm/generate.h"
#include "tenon/lm/tokenizer.h"
#include "tenon/tenon.h"
