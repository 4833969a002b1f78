use perfmon::{FileError, Mode, Model, ResultFile, Spec};
use proptest::prelude::*;

const CLEAN: &str = r#"{
  "config_name": "a // b /* c */ ,]",
  "events": [
    {"group_name": "fixed", "event_name": "instructions_retired", "rate": 10000, "flags": ["pc", "timebase"]},
    {"group_name": "arch", "event_name": "branch_instructions_retired", "flags": ["user"]}
  ]
}"#;

fn parse(text: impl AsRef<[u8]>) -> Result<Spec, FileError> {
    Spec::parse(text.as_ref(), Some(Model::Skylake))
}

fn events(spec: &Spec) -> Vec<String> {
    spec.events.iter().map(|it| format!("{it}@{}{:?}", it.rate, it.flag_names())).collect()
}

#[test]
fn defaults_are_upstreams() {
    let spec = parse(CLEAN).unwrap();
    assert_eq!((spec.config_name.as_str(), spec.mode()), ("a // b /* c */ ,]", Mode::Sample));
    assert_eq!((spec.buffer_size_in_mb, spec.duration, spec.num_iterations), (16, 10, 1));
    assert_eq!(spec.output_path_prefix, "/tmp/cpuperf");
    assert_eq!(spec.session_result_spec_path, "/tmp/cpuperf.cpsession");
    assert_eq!(
        events(&spec),
        [
            r#"fixed:instructions_retired@10000["pc", "timebase"]"#,
            r#"arch:branch_instructions_retired@0["user"]"#
        ]
    );
}

#[test]
fn other_ways_of_writing_it_mean_the_same() {
    let clean = parse(CLEAN).unwrap();
    let second = CLEAN.lines().nth(4).unwrap();
    for text in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', " // it's \"so\"\n").replace("10000", "/* ]\t*/ 1e4"),
        CLEAN.replace("\"]}", "\",],}").replace("}\n  ]", "},/**/\n  ],"),
        CLEAN.replace("\"arch", "\" Arch").replace("\"pc", "\"PC").replace("rate", "Rate"),
        CLEAN.replace("branch_instructions_retired", "branches_retired"),
        CLEAN.replace(", \"timebase\"", "").replace("\"user\"", "\"user\", \"timebase0\""),
        CLEAN.replace(second, &format!("{second},{second}")),
    ] {
        assert_eq!(parse(&text).as_ref(), Ok(&clean), "{text}");
    }
    assert_eq!(parse([CLEAN.as_bytes(), b"// caf\xe9"].concat()), Ok(clean));
}

#[test]
fn a_follower_of_2018_loses_its_rate_with_a_note() {
    let spec = parse(CLEAN.replace("[\"user\"]", "[\"timebase0\"], \"rate\": 5")).unwrap();
    assert_eq!(events(&spec)[1], "arch:branch_instructions_retired@0[]");
    assert!(spec.notes[0].contains("its rate is ignored"), "{:?}", spec.notes);
}

#[test]
fn each_mistake_has_its_line_and_its_fix() {
    for (from, to, line, message) in [
        ("10000", "-1", 4, "rate is -1; make it a whole number from 0 to 4294967295"),
        ("10000", "4294967296", 4, "rate is 4294967296; make it"),
        ("10000", "2.5", 4, "rate is 2.5; make it"),
        ("10000", "\"10000\"", 4, "rate is the text \"10000\"; make it"),
        ("10000", "0", 4, "give the event a rate"),
        ("\"rate\"", "\"rates\"", 4, "did you mean \"rate\"?"),
        ("\"fixed\"", "\"fixd\"", 4, "\"fixd\" is not a group"),
        ("\"fixed\"", "\"model\"", 4, "did you mean arch:instructions_retired?"),
        ("branch_instructions_retired", "inst_spec", 5, "it is an event of the model armv8"),
        ("\"group_name\": \"arch\",", "", 5, "this event has no group_name"),
        ("\"user\"", "\"kernel\"", 5, "use one of os, user, pc, last_branch, timebase"),
        ("[\"user\"]", "\"user\"", 5, "flags is the text \"user\"; make it a list"),
        ("[\"user\"]", "[\"timebase\"], \"rate\": 1", 5, "already the timebase"),
        (
            "arch\", \"event_name\": \"branch_",
            "fixed\", \"event_name\": \"",
            5,
            "on line 4; keep one",
        ),
        ("]},", "]}", 5, "put a comma after the previous value"),
        ("[\"user\"]", "[,]", 5, "expected value"),
        ("  ]\n", "  ],\n\"duration\": 1,\n\"duration\": 2\n", 8, "duration is on line 7 too"),
        ("  ]\n", "  ],\n\"buffer_size_in_mb\": 257\n", 7, "from 1 to 256"),
        ("  ]\n", "  ],\n\"num_iterations\": 0\n", 7, "from 1 to"),
        ("  ]\n", "  ],\n\"model_name\": \"zen\"\n", 7, "\"zen\" is not a model"),
        ("  ]\n", "  ] /* \n", 6, "this comment never ends"),
        ("  ]\n}", "  ]", 6, "the file ends too soon"),
        (CLEAN, "", 1, "the file is empty"),
        (CLEAN, "[]", 1, "the spec is a list; make it an object"),
        (CLEAN, "{}", 1, "the spec has no events"),
        (CLEAN, "{\n\"events\": []}", 2, "the spec has no events"),
        (CLEAN, "{\0}\0", 1, "save it as UTF-8"),
        (CLEAN, &"[".repeat(1 << 20), 1, "less deeply"),
    ] {
        assert!(CLEAN.contains(from), "{from}");
        let error = parse(CLEAN.replace(from, to)).unwrap_err();
        assert!(error.line == Some(line) && error.message.contains(message), "{to:.40}: {error}");
    }
    assert!(parse(vec![b' '; (1 << 20) + 1]).unwrap_err().message.contains("1 MiB"));
}

#[test]
fn the_model_is_the_callers_then_the_specs_then_the_one_that_has_the_events() {
    let arm = r#""events": [{"group_name": "arch", "event_name": "inst_spec"}]"#;
    let model =
        |keys: &str, model| Spec::parse(format!("{{{keys}}}").as_bytes(), model).map(|it| it.model);
    assert_eq!(model(arm, None), Ok(Model::Arm64));
    let on_skylake = format!(r#"{arm}, "model_name": "skylake""#);
    assert!(model(&on_skylake, None).is_err());
    assert_eq!(model(&on_skylake, Some(Model::Arm64)), Ok(Model::Arm64));
}

#[test]
fn checking_blames_the_event_that_finds_no_counter() {
    let names = [
        "llc_references",
        "llc_misses",
        "branches_retired",
        "branch_misses_retired",
        "instructions_retired",
    ];
    let events =
        names.map(|name| format!("\n{{\"group_name\": \"arch\", \"event_name\": \"{name}\"}}"));
    let check =
        |count| parse(format!("{{\"events\": [{}]}}", events[..count].join(","))).unwrap().check();
    assert_eq!(check(4), Ok(()));
    let error = check(5).unwrap_err().to_string();
    assert!(error.starts_with("line 6: arch:instructions_retired: "), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn modifiers_of_linux_events_become_flags() {
    let linux = |name: &str, flags: &str| {
        let event = format!(r#""group_name": "linux", "event_name": "{name}", "flags": [{flags}]"#);
        parse(format!("{{\"events\": [{{{event}}}]}}")).map(|spec| events(&spec).concat())
    };
    assert_eq!(linux("faults:k", "").unwrap(), r#"linux:faults:k@0["os"]"#);
    assert_eq!(linux("p/a=1,b=2/u", "\"user\"").unwrap(), r#"linux:p/a=1,b=2/u@0["user"]"#);
    assert!(linux("faults:k", "\"user\"").unwrap_err().message.contains("disagree"));
    assert!(linux("faults,cs", "").unwrap_err().message.contains("several events"));
}

#[test]
fn a_result_file_needs_its_counts() {
    let error =
        ResultFile::parse(br#"{"num_iterations": 1, "output_path_prefix": "a"}"#).unwrap_err();
    assert!(error.message.starts_with("num_traces is missing"), "{error}");
}

#[test]
fn a_damaged_spec_is_read_or_refused_at_one_of_its_lines() {
    let edit = (0..CLEAN.len(), proptest::sample::select(&b"\"\\/*,]}[{\n0\xff"[..]));
    let outcome = crate::seeded().run(&proptest::collection::vec(edit, 1..4), |edits| {
        let mut bytes = CLEAN.as_bytes().to_vec();
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        let lines = bytes.split(|&byte| byte == b'\n').count() as u32;
        match parse(&bytes) {
            Ok(spec) => prop_assert!(!spec.events.is_empty()),
            Err(error) => prop_assert!((1..=lines).contains(&error.line.unwrap()), "{error}"),
        }
        Ok(())
    });
    outcome.unwrap();
}
