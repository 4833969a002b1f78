//! The `.fidl` files agree with upstream's library, and with all the code that spells them out.

use crate::{matches, read_code};
use perfmon_abi::protocol::{self, EventFlags, PropertyFlags};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

const UPSTREAM: &str = "fidl/fuchsia.perfmon.cpu/perfmon.fidl";
const EXTENDED: &str = "fidl/cpuperf.extended/extended.fidl";
const BINDINGS: &str = "tests/support/fuchsia_tree/fidl_fuchsia_perfmon_cpu/lib.rs";
const WIRE: &str = "src/linux/src/service/wire";

/// Each `Protocol.Method` that a file declares, with its ordinal.
fn ordinals(file: &str) -> BTreeMap<String, u64> {
    let code = read_code(file);
    let [library] = matches(r"^library (.+);", &code)[0];
    let mut ordinals = BTreeMap::new();
    for [protocol, body] in matches(r"^closed protocol (\w+) \{((?s).*?)^\};", &code) {
        for [method] in matches(r"^    strict (\w+)\(", body) {
            let hash = Sha256::digest(format!("{library}/{protocol}.{method}"));
            let ordinal = u64::from_le_bytes(hash[..8].try_into().unwrap()) & (u64::MAX >> 1);
            ordinals.insert(format!("{protocol}.{method}"), ordinal);
        }
    }
    ordinals
}

fn number(text: &str) -> u64 {
    let digits = text.replace('_', "");
    digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |it| u64::from_str_radix(it, 16))
        .unwrap()
}

/// Each `NAME = number;`, with or without a type between.
fn constants(code: &str) -> BTreeMap<&str, u64> {
    let found = matches(r"\b([A-Z_]+)(?::? \w+)? = (\d\w*);", code);
    found.into_iter().map(|[name, value]| (name, number(value))).collect()
}

/// The name and type of each member of a FIDL struct.
fn members<'a>(code: &'a str, name: &str) -> Vec<[&'a str; 2]> {
    let [body] = matches(&format!(r"^type {name} = struct \{{((?s).*?)^\}};"), code)[0];
    matches(r"^    (\w+) (.+);", body)
}

struct Layout {
    size: u64,
    align: u64,
    offsets: Vec<u64>,
}

fn layout(code: &str, ty: &str) -> Layout {
    if let Some(bits) = ty.strip_prefix("uint") {
        return Layout { size: number(bits) / 8, align: number(bits) / 8, offsets: Vec::new() };
    }
    if let [[element, count]] = matches(r"^array<(\w+), (\w+)>", ty)[..] {
        let element = layout(code, element);
        return Layout { size: element.size * constants(code)[count], ..element };
    }
    if let [[plain]] = matches(&format!(r"^\w+ {ty} = (?:strict bits : )?(uint\d+)"), code)[..] {
        return layout(code, plain);
    }
    let mut whole = Layout { size: 0, align: 1, offsets: Vec::new() };
    for member in members(code, ty).into_iter().map(|[_, ty]| layout(code, ty)) {
        let offset = whole.size.next_multiple_of(member.align);
        whole.offsets.push(offset);
        (whole.size, whole.align) = (offset + member.size, whole.align.max(member.align));
    }
    Layout { size: whole.size.next_multiple_of(whole.align), ..whole }
}

const STRUCTS: [(&str, u64, &[u64]); 4] = [
    ("Allocation", 8, &[0, 4]),
    ("Config", 384, &[0]),
    ("EventConfig", 12, &[0, 4, 8]),
    ("Properties", 32, &[0, 2, 4, 6, 8, 10, 12, 14, 16, 24]),
];

/// The figures here and in [`STRUCTS`] are what a FIDL compiler gives for upstream's file.
#[test]
fn ordinals_and_layouts_are_upstreams() {
    let upstream = [
        ("Controller.GetAllocation", 0x3b4b_ffd1_8849_f074),
        ("Controller.GetBufferHandle", 0x1a49_fd7f_3491_5eff),
        ("Controller.GetConfig", 0x5da0_a02d_12fb_fdd3),
        ("Controller.GetProperties", 0x081a_a89f_0ac8_7173),
        ("Controller.Initialize", 0x4a03_bc2d_8348_c317),
        ("Controller.StageConfig", 0x3400_32f9_7698_973a),
        ("Controller.Start", 0x3c16_6469_384c_06f8),
        ("Controller.Stop", 0x36a9_8bbc_8ee7_e3d2),
        ("Controller.Terminate", 0x0a59_1f0c_fbb1_a6f9),
        ("Device.OpenSession", 0x295a_0adc_16d9_c08e),
    ];
    assert_eq!(ordinals(UPSTREAM), upstream.map(|(name, ordinal)| (name.into(), ordinal)).into());

    for (name, size, offsets) in STRUCTS {
        let found = layout(&read_code(UPSTREAM), name);
        assert_eq!((found.size, &found.offsets[..]), (size, offsets), "{name}");
    }
}

#[test]
fn the_socket_has_the_same_ordinals() {
    let declared: BTreeMap<_, _> = ([UPSTREAM, EXTENDED].into_iter().flat_map(ordinals))
        .filter_map(|(name, it)| Some((name.strip_prefix("Controller.")?.to_uppercase(), it)))
        .collect();
    let code = read_code(format!("{WIRE}/message.rs"));
    let [module] = matches(r"^mod ordinal \{((?s).*?)^\}", &code)[0];
    let coded = constants(module).into_iter().map(|(name, it)| (name.replace('_', ""), it));
    assert_eq!(BTreeMap::from_iter(coded), declared);
}

#[test]
fn the_socket_has_the_same_sizes() {
    let (library, code) = (read_code(UPSTREAM), read_code(format!("{WIRE}/upstream.rs")));
    let sizes = matches(r"^impl Wire for (\w+) \{\s*const SIZE: usize = (.+);", &code);
    let factor = |text: &str| match text.strip_suffix("::SIZE") {
        Some(ty) => layout(&library, ty).size,
        None => constants(&library).get(text).copied().unwrap_or_else(|| number(text)),
    };
    for (name, ..) in STRUCTS {
        let [_, size] = sizes.iter().find(|[it, _]| *it == name).expect(name);
        let size: u64 = size.split(" * ").map(factor).product();
        assert_eq!(size, layout(&library, name).size, "{name}");
    }
}

#[test]
fn the_portable_types_have_the_same_constants() {
    let coded = [
        ("API_VERSION", protocol::API_VERSION.into()),
        ("MAX_NUM_EVENTS", protocol::MAX_NUM_EVENTS as u64),
        ("COLLECT_OS", EventFlags::OS.bits().into()),
        ("COLLECT_USER", EventFlags::USER.bits().into()),
        ("COLLECT_PC", EventFlags::PC.bits().into()),
        ("IS_TIMEBASE", EventFlags::TIMEBASE.bits().into()),
        ("COLLECT_LAST_BRANCH", EventFlags::LAST_BRANCH.bits().into()),
        ("HAS_LAST_BRANCH", PropertyFlags::HAS_LAST_BRANCH.bits()),
    ];
    assert_eq!(constants(&read_code(UPSTREAM)), coded.into());
}

/// The glue type-checks against these declarations and the portable types, so it fits the library.
#[test]
fn the_declared_bindings_have_the_same_methods_fields_and_constants() {
    let (library, bindings) = (read_code(UPSTREAM), read_code(BINDINGS));
    assert_eq!(constants(&bindings), constants(&library));

    let methods = |pattern, code| matches::<1>(pattern, code);
    let [controller] = matches(r"^closed protocol Controller \{((?s).*?)^\};", &library)[0];
    assert_eq!(
        methods(r"^    (\w+) \{.*\} Controller", &bindings),
        methods(r"strict (\w+)", controller)
    );

    for (name, ..) in STRUCTS {
        let [body] = matches(&format!(r"^pub struct {name} \{{((?s).*?)^\}}"), &bindings)[0];
        let fields = matches(r"pub (\w+): (.+),", body).into_iter().map(|[field, ty]| {
            let ty = match matches(r"^\[(\w+); (\d+)\]", ty)[..] {
                [[element, count]] => {
                    return (field, layout(&library, element).size * number(count))
                }
                _ => ty.strip_prefix('u').map_or(ty.into(), |bits| format!("uint{bits}")),
            };
            (field, layout(&library, &ty).size)
        });
        let declared = members(&library, name).into_iter();
        let declared = declared.map(|[member, ty]| (member, layout(&library, ty).size));
        assert_eq!(Vec::from_iter(fields), Vec::from_iter(declared), "{name}");
    }
}
