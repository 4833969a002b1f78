use crate::{assert_inert, large, synthetic, Place, CPUPERF};
use std::process::Stdio;

const FORMATS: [&str; 6] = ["html", "folded", "pprof", "firefox", "fxt", "csv"];

#[test]
fn folded_stacks_keep_their_shape_whatever_the_names() {
    let place = Place::hostile();
    let stacks = |args| -> Vec<(Vec<String>, u64)> {
        let text = place.text(args);
        assert_inert(&text);
        assert!(text.contains("# caveat: cpu-clock: 3 samples were lost"));
        let lines = text.lines().filter(|line| !(line.starts_with("# ") && line.ends_with(" 0")));
        let parts = lines.map(|line| line.rsplit_once(' ').unwrap());
        parts
            .map(|(path, count)| {
                (path.split(';').map(Into::into).collect(), count.parse().unwrap())
            })
            .collect()
    };
    let samples = stacks("export --format folded");
    let shapes: Vec<_> = samples.iter().map(|(path, count)| (path.len(), *count)).collect();
    assert_eq!(shapes, [&[(3, 600), (4, 200)][..], &[(3, 25); 8]].concat());
    let faults = stacks("export --format folded -e page-faults");
    assert_eq!(faults, [(["app", "main", "touch", "touch"].map(String::from).to_vec(), 1000)]);
}

#[test]
fn csv_is_rectangular_and_holds_no_formula() {
    let text = Place::hostile().text("export --format csv");
    let rows: Vec<_> =
        csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).collect();
    assert!(text.starts_with(
        "function,library,self,total,samples,lost,complete,coverage,run,self:cpu-clock,"
    ));
    assert_eq!(rows.iter().map(|row| row[2].parse::<u64>().unwrap()).sum::<u64>(), 1000);
    assert!(rows[0][8].contains("caveat: cpu-clock: 3 samples were lost"));
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));
}

#[test]
fn names_add_no_markup_to_the_page() {
    let tags = |place: Place| place.text("export --format html").matches('<').count();
    assert_eq!(tags(Place::hostile()), tags(Place::with(&synthetic::empty())));
}

#[test]
fn every_format_takes_empty_and_deep_recordings() {
    for profile in [synthetic::empty(), large::mixed(2000)] {
        let place = Place::with(&profile);
        for format in FORMATS {
            assert!(!place.bytes(&format!("export --format {format}")).is_empty(), "{format}");
        }
    }
}

#[test]
fn the_extension_chooses_the_format_and_caveats_are_printed() {
    let place = Place::hostile();
    for (format, name) in
        FORMATS.iter().zip(["a.HTML", "a.folded", "a.pb.gz", "a.json", "a.fxt", "a.csv"])
    {
        let output = place.run(&format!("export -o {name}"));
        assert!(String::from_utf8_lossy(&output.stderr)
            .contains("note: cpu-clock: 3 samples were lost"));
        let written = std::fs::read(place.0.join(name)).unwrap();
        assert!(written == place.bytes(&format!("export --format {format}")), "{name}");
    }
}

#[test]
fn a_refused_export_destroys_nothing() {
    let place = Place::hostile();
    std::fs::write(place.0.join("old.html"), "kept").unwrap();
    assert!(place.refusal("export --format csv -o ./cpuperf.rec").contains("the recording itself"));
    assert!(place.refusal("export absent.rec -o old.html").contains("no such file"));
    assert!(place.refusal("export -e cycles -o old.html").contains("only for --format folded"));
    assert!(place.refusal("export --with-source -f csv").contains("only for --format html"));
    assert!(place.refusal("export --source-dir . -o old.html").contains("--with-source"));
    assert!(place.refusal("export -o old.txt").contains("Give --format"));
    assert_eq!(std::fs::read(place.0.join("old.html")).unwrap(), b"kept");
    assert_eq!(place.json("report --json")["samples"], 1000);
}

#[test]
fn a_full_disk_is_a_failure_and_a_closed_pipe_is_quiet() {
    let place = Place::with(&large::mixed(2000));
    for format in FORMATS {
        let full = place.run(&format!("export --format {format} -o /dev/full"));
        assert_eq!(full.status.code(), Some(125), "{format}");

        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = place.0.command(CPUPERF);
        command.args(["export", "--format", format]).stdout(writer).stderr(Stdio::piped());
        let closed = command.output().unwrap();
        assert_eq!((closed.status.code(), &*closed.stderr), (Some(141), &[][..]), "{format}");
    }
}
