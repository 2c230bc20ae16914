//! Keeps fast math out of a set-up or reference kernel that takes over the measured kernel's flags.
//!
//! Otherwise a flag that breaks both kernels alike, as `-Ofast` does with compensated summation, would pass the check.

use crate::config::document::Word;

/// The options of GCC, Clang, NVRTC and OpenCL that let a compiler change numerical results.
const OPTIONS: [&str; 18] = [
    "-ffast-math",
    "-funsafe-math-optimizations",
    "-fassociative-math",
    "-freciprocal-math",
    "-ffinite-math-only",
    "-fno-signed-zeros",
    "-fapprox-func",
    "-ffp-model=fast",
    "-use_fast_math",
    "-ftz=true",
    "-prec-div=false",
    "-prec-sqrt=false",
    "-cl-fast-relaxed-math",
    "-cl-unsafe-math-optimizations",
    "-cl-finite-math-only",
    "-cl-no-signed-zeros",
    "-cl-mad-enable",
    "-cl-denorms-are-zero",
];

/// An entry of `flags` without those options. Any other entry stays as it is, since it is part of a point's identity.
pub fn without_fast_math(entry: &Word) -> Word {
    // NVRTC accepts each of its options with one dash or two.
    let is_fast_math =
        |word: &str| OPTIONS.contains(&word) || word.strip_prefix('-').is_some_and(|it| OPTIONS.contains(&it));
    let words = entry.0.split(' ').filter(|word| !is_fast_math(word));
    Word(words.map(|word| if word == "-Ofast" { "-O3" } else { word }).collect::<Vec<_>>().join(" "))
}
