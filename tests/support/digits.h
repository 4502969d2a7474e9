#pragma once

#include <tenon/tenon.h>

#include <string>

namespace tenon::test {

/// Noisy uint8 images [count,28,28] in which a bright bar's position gives the class, and their labels.
data::LabelledImages make_digits(int64_t count);

/// The bytes of an IDX file that holds a uint8 tensor.
std::string idx_bytes(const Tensor& values);

void write_gzipped(const std::string& path, const std::string& bytes);

/// Writes the four files of a small data set in MNIST's format, gzipped.
void write_digit_files(const std::string& folder);

}  // namespace tenon::test
