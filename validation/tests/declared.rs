//! Programs that stand in for others.

use maquette_validation::Scratch;

#[test]
fn shared_and_ordinary_memory_may_be_freed_by_either_function() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/counters/frees.c").run("maquette cc frees.c -o frees").success();
    for mode in ["global", "local", "no"] {
        scratch.run(&format!("maquette run -n 3 --cfg=smpi/shared-malloc:{mode} ./frees")).success();
    }
    scratch
        .run("maquette run -n 3 ./frees realloc")
        .fails_with(&["`realloc` cannot resize memory that ranks share"]);
}

#[test]
fn a_graphs_work_is_called_declared() {
    let scratch = Scratch::default();
    scratch.write("one.dot", "digraph one { only [size=\"1e10\"]; }");
    for options in ["", "--compute measured", "--compute counted"] {
        let stderr =
            scratch.run(&format!("maquette run {options} --summary s.json one.dot")).success().stderr;
        assert!(stderr.contains("declared work only"), "{stderr}");
        assert_eq!(scratch.json("s.json")["compute"], "none");
    }
}
