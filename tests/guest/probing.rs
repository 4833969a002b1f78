use super::*;

#[test]
fn breakpoints_and_uprobes_count_exactly() {
    let Some(guest) = Guest::new(1) else { return };
    let source = "tests/fixtures/workloads/probed.c";
    let (library, program) = (guest.files.join("library.o"), guest.files.join("probed"));
    let compiler = || Command::new("aarch64-linux-gnu-gcc");
    output(compiler().args(["-O2", "-DLIBRARY", "-c", source, "-o"]).arg(&library), 0);
    output(compiler().args(["-O2", "-static-pie", source, "-o"]).arg(program).arg(library), 0);
    let [breakpoints, uprobes] = guest.run([
        "./cpuperf stat -j -e mem:leaf:x,mem:chosen:x,mem:total:w,mem:total:r ./probed callers",
        "grep -q tracefs /proc/mounts || mount -t tracefs tracefs /sys/kernel/tracing\n\
         ./cpuperf stat -j -e call:./probed:leaf sh -c './probed family; ./probed callers'",
    ]);
    assert_eq!(Vec::from_iter(json(&breakpoints).iter().map(value)), [4000.0, 70.0, 70.0, 140.0]);
    assert_eq!(value(&json(&uprobes)[0]), 4300.0);
}
