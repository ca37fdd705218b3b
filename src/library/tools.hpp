#pragma once

#include <hexlm/hexlm.hpp>

#include "toolchain/open.hpp"

namespace hexlm {

SourceOptions source_options_of(const std::string& model, const api::LoadOptions& options);
OpenOptions open_options_of(const api::LoadOptions& options);

}  // namespace hexlm
