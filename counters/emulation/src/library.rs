//! How calls of code that is not counted are charged.

/// The name under which an `asm` statement that could not be counted is reported.
pub const INLINE_ASSEMBLY: &str = "(inline assembly)";

/// The model of a library function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    /// Copies as many bytes as its third argument says, from its second to its first.
    Copy,
    /// Fills as many bytes as its third argument says.
    Fill,
    /// Costs this multiple of `exp`.
    Math(f64),
    /// Belongs to the simulator, and is no part of a burst.
    Simulator,
    /// Costs a flat rate.
    Other,
}

/// Rough costs of libm's functions relative to `exp`.
const MATH: [(f64, &str); 6] = [
    (0.25, "fabs fmin fmax fdim fma copysign floor ceil trunc rint lrint llrint nearbyint"),
    (0.5, "sqrt round lround llround ldexp scalbn frexp modf nextafter logb ilogb"),
    (1.0, "exp exp2 log log2"),
    (2.0, "sin cos log10 log1p expm1 exp10 asin acos atan hypot cabs erf fmod remainder"),
    (3.0, "pow tan sincos atan2 sinh cosh tanh cbrt erfc asinh acosh atanh carg csqrt"),
    (6.0, "lgamma tgamma j0 j1 jn y0 y1 yn cexp clog cpow csin ccos ctan"),
];

impl Model {
    /// The model of the function called `name`.
    pub fn of(name: &str) -> Model {
        let plain = name.trim_start_matches('_');
        let plain = plain.strip_suffix("_chk").or(plain.strip_suffix("_finite")).unwrap_or(plain);
        match plain {
            "memcpy" | "memmove" | "mempcpy" => return Model::Copy,
            "memset" => return Model::Fill,
            _ => {}
        }
        let family = plain.split_once('_').map_or("", |(family, _)| family);
        let ours = ["mpi", "pmpi", "mpix", "papi", "papif", "smpi"];
        if ours.iter().any(|ours| family.eq_ignore_ascii_case(ours)) {
            return Model::Simulator;
        }
        // Vector variants are named `_ZGVdN4v_sin` and so on.
        let (plain, width) = match plain.split_once('_') {
            Some((variant, scalar)) if variant.starts_with("ZGV") => (scalar, 1.5),
            _ => (plain, 1.0),
        };
        let forms = [("", 1.0), ("f", 0.7), ("l", 4.0)];
        let cost = forms.into_iter().find_map(|(suffix, precision)| {
            let stem = plain.strip_suffix(suffix)?;
            let (cost, _) = MATH.iter().find(|(_, names)| names.split(' ').any(|name| name == stem))?;
            Some(cost * precision * width)
        });
        cost.map_or(Model::Other, Model::Math)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_of_a_name_share_its_model() {
        assert_eq!(Model::of("__memcpy_chk"), Model::Copy);
        assert_eq!(Model::of("erf"), Model::Math(2.0));
        assert_eq!(Model::of("erff"), Model::Math(1.4));
        assert_eq!(Model::of("__exp_finite"), Model::Math(1.0));
        assert_eq!(Model::of("_ZGVdN4v_sin"), Model::Math(3.0));
        assert_eq!(Model::of("mpi_send_"), Model::Simulator);
        assert_eq!(Model::of("printf"), Model::Other);
    }
}
