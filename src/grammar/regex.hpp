#pragma once

#include "grammar/text_set.hpp"

namespace hexlm {

/// The texts in which the expression finds a match. Where JavaScript, Python and Rust disagree, as on what \w is, it
/// has only those that all three accept. Throws at lookaround, \b, back-references, \p and flags; the error has no
/// subject.
TextSet texts_matching(std::string_view expression);

}  // namespace hexlm
