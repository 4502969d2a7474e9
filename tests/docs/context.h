// What the manual's samples take for granted.
#pragma once

#include <tenon/conformance.h>
#include <tenon/lm.h>
#include <tenon/primitives.h>
#include <tenon/tenon.h>
#include <tenon/window.h>

#include <filesystem>
#include <fstream>

#include "../../examples/gpt2/gpt2.h"

namespace dist = tenon::distributed;
namespace func = tenon::func;
namespace moe = tenon::moe;

extern Tensor a, advantage, b, bias, candidates, dw, dx, expert_ids, images, is_padding, labels, loss, memory,
    next, points, probs, qkv, state, text, tokens, w, weights, x, xs;
extern int64_t B, C, E, H, T, step;
extern std::string path;
extern tenon::Device device;
extern nn::Sequential average, model;
extern std::vector<nn::Sequential> blocks;
extern tenon::data::Loader loader;
extern tenon::optim::AdamW optimizer;
extern tenon::optim::StepLR schedule;
extern const tenon::Op<Tensor(const Tensor&, double)> scale;
extern const tenon::DtypeSet kMyDtypes;
extern Config config;
extern tenon::StateDict direction;
extern tenon::GradcheckFunction f;
extern std::vector<Tensor> inputs;

using Gated = nn::Linear;
tenon::Backend& my_backend();
std::vector<nn::Sequential> make_experts(int count);
Tensor task_loss(const Tensor& output);
void train_on(tenon::TensorList batch);
