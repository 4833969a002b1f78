//! Names for a capture's addresses, from `--symbols` and `--symbol-log`. `nm` says where functions are.

use crate::CPUPERF;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use test_support::{output, Scratch};

const KERNEL_LINKED: u64 = 0xffff_ffff_8010_0000;
const KERNEL: u64 = 0xffff_ffff_0020_0000;
const BASE: u64 = 0x7a00_0000_0000;
const APP_ID: &str = "0123456789abcdef";

/// A directory with `app`, `other` and `kernel`, which are one source linked in three ways.
struct Lab(Scratch);

impl Lab {
    fn new() -> Self {
        let scratch = Scratch::new();
        let build = |name: &str, flags: &[&str]| {
            fs::rename(scratch.compile("placed.c", flags), scratch.join(name)).unwrap();
        };
        build("app", &["-g", "-pie", "-fPIE", &format!("-Wl,--build-id=0x{APP_ID}")]);
        build("other", &["-pie", "-fPIE", "-Dfirst=uno", "-Wl,--build-id=0xfeed"]);
        let linked = format!("-Wl,-Ttext-segment={KERNEL_LINKED:#x},-e,main,--build-id=0xcafe");
        build("kernel", &["-nostdlib", "-static", "-Dfirst=idle", &linked]);
        Self(scratch)
    }

    /// The link address of `function` in `file`.
    fn address(&self, file: &str, function: &str) -> u64 {
        let symbols = output(self.0.command("nm").arg(file), 0).0;
        let line = symbols.lines().find(|line| line.ends_with(&format!(" T {function}"))).unwrap();
        u64::from_str_radix(&line[..16], 16).unwrap()
    }

    fn idle(&self) -> u64 {
        self.address("kernel", "idle") - KERNEL_LINKED + KERNEL
    }

    /// Saves `NAME.cpsession`, with `(aspace, pc, how many)` samples. Each has one branch record,
    /// from its pc to the next byte, of which every fourth was mispredicted.
    fn capture(&self, name: &str, samples: &[(u64, u64, u64)]) {
        let mut records = Vec::new();
        let each = samples
            .iter()
            .flat_map(|&(aspace, pc, count)| (0..count).map(move |it| (aspace, pc, it)));
        for (time, (aspace, pc, index)) in (1u64..).zip(each) {
            let mut record = |header: &[u8], words: &[u64]| {
                records.extend(header);
                records.extend(words.iter().flat_map(|word| word.to_le_bytes()));
            };
            record(&[1, 0, 0, 0], &[time]);
            record(&[5, 0, 1, 0x10], &[aspace, pc]);
            record(
                &[6, 0, 1, 0x10, 1, 0, 0, 0],
                &[aspace, pc, pc + 1, u64::from(index % 4 == 0) << 63 | 9],
            );
        }
        let arch = if cfg!(target_arch = "aarch64") { 2 } else { 1 };
        let header = [arch << 16, 1000, 24 + records.len() as u64].map(u64::to_le_bytes).concat();
        fs::write(self.0.join(format!("{name}.0.0.cpuperf")), [header, records].concat()).unwrap();
        let result = serde_json::json!({
            "config_name": name, "model_name": "", "num_iterations": 1, "num_traces": 1,
            "output_path_prefix": name,
        });
        fs::write(self.0.join(format!("{name}.cpsession")), result.to_string()).unwrap();
    }

    fn run(&self, args: &str, status: i32) -> (String, String) {
        output(self.0.command(CPUPERF).args(args.split(' ')), status)
    }

    /// Each function's samples, and each gap's kind with its amount.
    fn report(&self, options: &str) -> (BTreeMap<String, u64>, BTreeMap<String, Value>) {
        let report: Value =
            serde_json::from_str(&self.run(&format!("report --json a.cpsession {options}"), 0).0)
                .unwrap();
        let all = |list: &str, key: &'static str| {
            report[list]
                .as_array()
                .unwrap()
                .iter()
                .map(move |it| (it[key].as_str().unwrap().to_owned(), it))
        };
        let functions =
            all("functions", "name").map(|(name, it)| (name, it["self"].as_u64().unwrap()));
        (
            functions.collect(),
            all("gaps", "kind").map(|(kind, it)| (kind, it["amount"].clone())).collect(),
        )
    }
}

fn counts<const N: usize>(functions: [(&str, u64); N]) -> BTreeMap<String, u64> {
    functions.map(|(name, count)| (name.to_owned(), count)).into()
}

#[test]
fn a_moved_kernel_and_a_program_are_named_in_every_command() {
    let lab = Lab::new();
    let [first, second] = ["first", "second"].map(|name| BASE + lab.address("app", name));
    let samples = |hot| {
        [
            (7, first, hot),
            (7, second + 1, 20),
            (7, lab.idle(), 5),
            (8, lab.idle(), 5),
            (8, 0x1234, 1),
        ]
    };
    lab.capture("a", &samples(40));
    lab.capture("b", &samples(400));
    let symbols = format!("--symbols app@{BASE:#x} --symbols kernel@{KERNEL:x}");
    let (functions, gaps) = lab.report(&symbols);
    assert_eq!(functions, counts([("first", 40), ("second", 20), ("idle", 10), ("0x1234", 1)]));
    assert!(!gaps.contains_key("unused-file"), "{gaps:?}");

    assert!(lab
        .run(&format!("report --by line a.cpsession {symbols}"), 0)
        .0
        .contains("placed.c:2"));
    let folded = lab.run(&format!("export -f folded a.cpsession {symbols}"), 0).0;
    assert!(folded.contains("aspace 0x7;first 40\n"), "{folded}");
    let diff = lab.run(&format!("diff --json --per-run a.cpsession b.cpsession {symbols}"), 0).0;
    assert_eq!(serde_json::from_str::<Value>(&diff).unwrap()["functions"][0]["name"], "first");

    let branches = lab.run(&format!("report --json --branches a.cpsession {symbols}"), 0).0;
    let hottest = &serde_json::from_str::<Value>(&branches).unwrap()["branches"][0];
    assert_eq!([&hottest["from"]["name"], &hottest["to"]["name"]], ["first"; 2]);
    assert_eq!([&hottest["taken"], &hottest["mispredicted"]], [40, 10]);
}

#[test]
fn each_side_of_a_diff_can_have_its_own_build() {
    let lab = Lab::new();
    lab.capture("a", &[(7, BASE + lab.address("app", "first"), 50)]);
    lab.capture("b", &[(7, BASE + lab.address("other", "uno"), 50)]);
    let args = format!(
        "diff a.cpsession b.cpsession --before-symbols app@{BASE:x} --after-symbols other@{BASE:x}"
    );
    let text = lab.run(&args, 0).0;
    let row = |name: &str| text.lines().find(|line| line.ends_with(name)).unwrap();
    assert!(row(" first").contains("gone") && row(" uno").contains("new"), "{text}");
}

#[test]
fn an_address_that_two_could_own_stays_an_address() {
    let lab = Lab::new();
    let first = BASE + lab.address("app", "first");
    let bare = format!("{first:#x}");
    lab.capture("a", &[(7, first, 30), (8, first, 10)]);
    let (functions, gaps) = lab.report(&format!("--symbols app@{BASE:x}"));
    assert_eq!((functions, &gaps["ambiguous-address-space"]), (counts([(&bare, 40)]), &40.into()));
    assert_eq!(
        lab.report(&format!("--symbols app@{BASE:x}:7")).0,
        counts([("first", 30), (&bare, 10)])
    );
    let both = lab.report(&format!("--symbols app@{BASE:x}:7 --symbols other@{BASE:x}:8")).0;
    assert_eq!(both, counts([("first", 30), ("uno", 10)]));

    lab.capture("a", &[(7, first, 30)]);
    let (functions, gaps) = lab.report(&format!("--symbols app@{BASE:x} --symbols other@{BASE:x}"));
    assert_eq!((functions, &gaps["overlapping-files"]), (counts([(&bare, 30)]), &30.into()));
    let twice = lab.report(&format!("--symbols app@{BASE:x} --symbols app@{BASE:x}")).0;
    assert_eq!(twice, counts([("first", 30)]));
}

#[test]
fn a_log_finds_its_modules_by_build_id() {
    let lab = Lab::new();
    let first = BASE + lab.address("app", "first");
    lab.capture("a", &[(7, first, 30), (7, lab.idle(), 5), (7, 0x5000_0010, 3)]);
    fs::create_dir_all(lab.0.join("out/.build-id/01")).unwrap();
    let debug_file = format!("out/.build-id/01/{}.debug", &APP_ID[2..]);
    output(lab.0.command("objcopy").args(["--only-keep-debug", "app", &debug_file]), 0);
    fs::copy(lab.0.join("kernel"), lab.0.join("out/zircon.elf")).unwrap();
    // It has the right name, and is another build.
    fs::copy(lab.0.join("other"), lab.0.join("out/libgone.so")).unwrap();
    let page = (first - BASE) & !0xfff;
    let app = [
        format!("[1.5] 70:71> <<<module:0:<VMO#9=blob:1f>:elf:{APP_ID}>>>"),
        format!("[1.6] 70:71> <<<mmap:{:#x}:0x1000:load:0:rx:{page:#x}>>>", BASE + page),
    ];
    let others = [
        "\u{feff}[1.0] 0:0> <<<module:0:kernel:elf:CAFE>>>".into(),
        "[1.0] 80:81> <<<module:0:noid:elf:>>>".into(),
        format!("[1.1] 0:0> <<<mmap:{KERNEL:#x}:0x9000:load:0:rx:{KERNEL_LINKED:#x}>>>"),
        "[1.2] 70:71> <<<module:1:libgone.so:elf:abcd>>> <<<mmap:0x50000000:0x1000:load:1:rx:0x3000>>>".into(),
    ];
    let log =
        [&others[..], &app, &app].concat().join("\r\n").replace("<<<", "{{{").replace(">>>", "}}}");
    fs::write(lab.0.join("log"), log).unwrap();

    let (functions, gaps) = lab.report("--symbol-log log --debug-dir out");
    assert_eq!(functions, counts([("first", 30), ("idle", 5), ("libgone.so+0x3010", 3)]));
    assert_eq!(gaps["no-file-for-module"], 3);
    assert!(gaps.contains_key("unreadable-markup"), "{gaps:?}");
}

#[test]
fn mistakes_are_named() {
    let lab = Lab::new();
    lab.capture("a", &[(7, BASE + lab.address("app", "first"), 3)]);
    assert!(lab.report("--symbols app@0x10000000").1.contains_key("unused-file"));
    fs::write(lab.0.join("log"), "booting\n{{{module:0:app}}}\n").unwrap();
    fs::copy(crate::in_repository("tests/fixtures/released/recording-1.rec"), lab.0.join("a.rec"))
        .unwrap();
    for (args, message) in [
        ("a.cpsession --symbols app", "add @ADDRESS"),
        ("a.cpsession --symbols app@0x1234", "first page"),
        ("a.cpsession --symbols app@here", "hexadecimal"),
        ("a.cpsession --symbols absent@0", "absent: No such file"),
        ("a.cpsession --symbols log@0", "not an ELF"),
        ("a.cpsession --symbol-log log", "on line 2, a module element is not"),
        ("a.cpsession --symbol-log a.cpsession", "before it is symbolized"),
        ("a.cpsession --symbol-log log --debug-dir absent", "not a directory"),
        ("a.cpsession --debug-dir .", "--symbol-log"),
        ("a.rec --symbols app@0", "only for a .cpsession"),
    ] {
        let refusal = lab.run(&format!("report {args}"), 2).1;
        assert!(refusal.contains(message), "{args}: {refusal}");
    }

    // The header's architecture, 1 or 2, becomes the other.
    let other = if cfg!(target_arch = "aarch64") { 1 } else { 2 };
    crate::patch(lab.0.join("a.0.0.cpuperf"), 2, &[other]);
    assert!(lab.run("report a.cpsession --symbols app@0", 2).1.contains("another architecture"));
}
