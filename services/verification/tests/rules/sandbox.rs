//! What a module can and cannot reach through WASI.

use std::sync::LazyLock;
use std::time::Duration;

use proptest::prelude::*;
use quittance_verification::domain::execution::{Ending, Execution, Files, Limit, Limits};
use quittance_verification::sandbox::{BACKEND, Program, Sandbox};

/// Each call with its parameters: `i` for i32 and `I` for i64.
const CALLS: [(&str, &str); 22] = [
    ("args_get", "ii"),
    ("args_sizes_get", "ii"),
    ("clock_time_get", "iIi"),
    ("environ_sizes_get", "ii"),
    ("fd_close", "i"),
    ("fd_fdstat_get", "ii"),
    ("fd_fdstat_set_flags", "ii"),
    ("fd_filestat_get", "ii"),
    ("fd_pread", "iiiIi"),
    ("fd_prestat_dir_name", "iii"),
    ("fd_prestat_get", "ii"),
    ("fd_read", "iiii"),
    ("fd_readdir", "iiiIi"),
    ("fd_seek", "iIii"),
    ("fd_write", "iiii"),
    ("path_create_directory", "iii"),
    ("path_filestat_get", "iiiii"),
    ("path_open", "iiiiiIIii"),
    ("path_symlink", "iiiii"),
    ("poll_oneoff", "iiii"),
    ("random_get", "ii"),
    ("sock_accept", "iii"),
];

/// Makes the calls that `/input/script` lists, and logs each one's errno. The script is loaded at
/// address 0: its data, and from `CODE` on ten words for each call, its number and its arguments.
/// At the end it logs the first `DUMP` bytes of memory.
static INTERPRETER: LazyLock<Program> = LazyLock::new(|| {
    let (mut imports, mut arms) = (String::new(), String::new());
    for (number, (name, parameters)) in (1..).zip(CALLS) {
        let types: Vec<_> = parameters.chars().map(|kind| if kind == 'I' { "i64" } else { "i32" }).collect();
        let loads: String = types
            .iter()
            .zip(1..)
            .map(|(kind, word)| format!("({kind}.load offset={} (local.get $at))", 8 * word))
            .collect();
        imports += &format!(
            r#"(import "wasi_snapshot_preview1" "{name}" (func ${name} (param {}) (result i32)))"#,
            types.join(" ")
        );
        arms += &format!(
            "(if (i32.eq (i32.load (local.get $at)) (i32.const {number})) (then (i32.store (i32.const 60100) (call ${name} {loads}))))"
        );
    }
    let source = format!(
        r#"(module {imports} (memory (export "memory") 1) (data (i32.const 60200) "script")
          (func $buffer (param i32 i32) (i32.store (i32.const 60000) (local.get 0)) (i32.store (i32.const 60004) (local.get 1)))
          (func $log (param i32 i32) (call $buffer (local.get 0) (local.get 1))
            (drop (call $fd_write (i32.const 2) (i32.const 60000) (i32.const 1) (i32.const 60008))))
          (func (export "_start") (local $at i32)
            (drop (call $path_open (i32.const 3) (i32.const 0) (i32.const 60200) (i32.const 6)
              (i32.const 0) (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 60008)))
            (call $buffer (i32.const 0) (i32.const 60000))
            (drop (call $fd_read (i32.const 5) (i32.const 60000) (i32.const 1) (i32.const 60008)))
            (drop (call $fd_close (i32.const 5)))
            (local.set $at (i32.const {CODE}))
            (loop $next {arms} (call $log (i32.const 60100) (i32.const 1))
              (br_if $next (i32.load (local.tee $at (i32.add (local.get $at) (i32.const 80))))))
            (call $log (i32.const 0) (i32.const {DUMP}))))"#
    );
    Sandbox::new().unwrap().compile(source.as_bytes()).unwrap()
});

const DUMP: usize = 256;
const CODE: usize = 2048;
const INPUT: i64 = 3;
const OUTPUT: i64 = 4;
/// The first descriptor that a script opens.
const FILE: i64 = 5;
const CREATE: i64 = 1;
const TRUNCATE: i64 = 8;
const WRITE: i64 = 64;

#[derive(Clone, Default)]
struct Script {
    data: Vec<u8>,
    code: Vec<i64>,
}

impl Script {
    /// Returns the address of `bytes`.
    fn put(&mut self, bytes: &[u8]) -> i64 {
        self.data.extend(bytes);
        (DUMP + self.data.len() - bytes.len()).try_into().unwrap()
    }

    fn call(&mut self, name: &str, arguments: &[i64]) -> &mut Self {
        self.code.push((1..).zip(CALLS).find(|(_, (each, _))| *each == name).unwrap().0);
        self.code.extend(arguments.iter().chain(&[0; 9]).take(9));
        self
    }

    fn path(&mut self, path: &str) -> [i64; 2] {
        [self.put(path.as_bytes()), path.len().try_into().unwrap()]
    }

    fn open(&mut self, directory: i64, path: &str, how: i64, rights: i64) -> &mut Self {
        let [at, length] = self.path(path);
        self.call("path_open", &[directory, 0, at, length, how, rights, 0, 0, 1024])
    }

    /// Reads or writes `length` bytes at `address`.
    fn transfer(&mut self, name: &str, fd: i64, address: i64, length: i64) -> &mut Self {
        let buffer = self.put(&(address | length << 32).to_le_bytes());
        self.call(name, &[fd, buffer, 1, 1024])
    }

    fn write(&mut self, text: &str) -> &mut Self {
        let [at, length] = self.path(text);
        self.transfer("fd_write", FILE, at, length)
    }

    fn execute(&self, limits: Limits) -> Execution {
        let mut script = [&[0; DUMP][..], &self.data].concat();
        script.resize(CODE, 0);
        script.extend(self.code.iter().flat_map(|word| word.to_le_bytes()));
        let files = [("script", script), ("public/b", b"bee".into()), ("public/a/deep", b"".into())];
        INTERPRETER
            .run(&files.into_iter().map(|(path, bytes)| (path.into(), bytes.into())).collect(), &limits)
    }

    /// Each call's errno, the start of memory, and the evidence files.
    fn run(&self) -> (Vec<u8>, Vec<u8>, Files) {
        let Execution { ending, mut log, evidence, .. } = self.execute(Limits::default());
        assert_eq!(ending, Ending::Exit(0));
        let memory = log.bytes.split_off(log.bytes.len() - DUMP);
        (log.bytes, memory, evidence)
    }
}

#[test]
fn the_input_is_read_only_and_nothing_lies_outside_the_two_directories() {
    let (not_found, not_permitted, read_only, invalid, too_long) = (44, 63, 69, 28, 37);
    let longest = format!("evidence/{}", "x".repeat(255));
    for (directory, path, how, rights, errno) in [
        (INPUT, "public/a/../b", 0, 0, 0),
        (INPUT, "public/c", 0, 0, not_found),
        (INPUT, "public/b", 0, WRITE, read_only),
        (INPUT, "public/b", TRUNCATE, 0, read_only),
        (INPUT, "public/c", CREATE, 0, read_only),
        (INPUT, "../output/result.json", CREATE, WRITE, not_permitted),
        (INPUT, "/input/public/b", 0, 0, not_permitted),
        (OUTPUT, "evidence/../..", 0, 0, not_permitted),
        (OUTPUT, "evidence/two  spaces\n", CREATE, WRITE, invalid),
        (OUTPUT, &longest, CREATE, WRITE, 0),
        (OUTPUT, &format!("{longest}x"), CREATE, WRITE, too_long),
    ] {
        assert_eq!(Script::default().open(directory, path, how, rights).run().0, [errno], "{path}");
    }
    let (errnos, ..) = Script::default()
        .open(INPUT, "public/b", 0, 0)
        .write("x")
        .call("sock_accept", &[3])
        .call("path_symlink", &[])
        .run();
    assert_eq!(errnos, [0, 8, 52, 52]);
}

#[test]
fn files_seek_append_and_truncate() {
    let mut script = Script::default();
    script.open(OUTPUT, "evidence/f", CREATE, WRITE).write("gone").call("fd_close", &[FILE]);
    script
        .open(OUTPUT, "evidence/f", TRUNCATE, WRITE)
        .write("abc")
        .call("fd_seek", &[FILE, -2, 1, 1024])
        .write("X");
    script.call("fd_seek", &[FILE, 1, 2, 1024]).write("d").call("fd_fdstat_set_flags", &[FILE, 1]);
    script
        .call("fd_seek", &[FILE, 0, 0, 1024])
        .write("e")
        .call("fd_seek", &[FILE, 2, 0, 1024])
        .transfer("fd_read", FILE, 0, 99);
    let (errnos, memory, evidence) = script.run();
    assert!(errnos.iter().all(|errno| *errno == 0), "{errnos:?}");
    assert_eq!((&evidence["f"][..], &memory[..5]), (&b"aXc\0de"[..], &b"c\0de\0"[..]));

    let sparse =
        script.call("fd_fdstat_set_flags", &[FILE, 0]).call("fd_seek", &[FILE, i64::MAX, 0, 1024]).write("x");
    assert_eq!(sparse.execute(Limits::default()).ending, Ending::Limit(Limit::OutputBytes));
}

#[test]
fn time_randomness_and_listings_are_the_same_in_every_run() {
    const HOUR: u64 = 3_600_000_000_000;
    let mut script = Script::default();
    let sleep = script.put([0, 0, 1, HOUR, 0, 0].map(u64::to_le_bytes).as_flattened());
    script
        .call("clock_time_get", &[0, 0, 0])
        .call("poll_oneoff", &[sleep, 1100, 1, 1024])
        .call("clock_time_get", &[1, 0, 8]);
    script
        .call("random_get", &[16, 8])
        .call("random_get", &[24, 8])
        .open(INPUT, "public", 2, 0)
        .call("fd_readdir", &[FILE, 32, 99, 0, 1024]);
    let (_, memory, _) = script.run();
    let words: Vec<_> = memory.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    assert_eq!(words[..2], [0, HOUR + 1000]);
    assert!(words[2] != words[3] && words[2] != 0);
    assert_eq!([memory[32 + 24], memory[32 + 25 + 24]], *b"ab");
    assert_eq!(script.run().1, memory);
}

#[test]
fn a_call_costs_fuel_for_each_byte() {
    let limits = Limits { fuel: 20_000, ..Limits::default() };
    let ending = |bytes| Script::default().call("random_get", &[10_000, bytes]).execute(limits).ending;
    assert_eq!([ending(100), ending(20_000)], [Ending::Exit(0), Ending::Limit(Limit::Fuel)]);
}

#[test]
fn the_backend_names_the_wasmtime_that_is_linked() {
    let version = BACKEND.strip_prefix("wasmtime-").unwrap();
    assert!(
        include_str!("../../../../Cargo.lock")
            .contains(&format!("name = \"wasmtime\"\nversion = \"{version}."))
    );
}

fn argument() -> impl Strategy<Value = i64> {
    prop_oneof![8 => 0..8_i64, 4 => 250..300_i64, 1 => 65_500..65_540_i64, 1 => Just(-1), 1 => Just(i64::MAX), 1 => any::<i64>()]
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn no_arguments_make_a_call_panic_or_differ_between_runs(calls in prop::collection::vec((0..CALLS.len(), [(); 9].map(|()| argument())), 1..30)) {
        let mut script = Script::default();
        script.open(OUTPUT, "evidence/f", CREATE, WRITE).write("abc").open(INPUT, "public/b", 0, 0);
        for (call, arguments) in calls {
            script.call(CALLS[call].0, &arguments);
        }
        let limits = Limits { fuel: 100_000, deadline: Duration::from_mins(10), ..Limits::default() };
        let [first, second] = [(); 2].map(|()| script.execute(limits));
        prop_assert!(!matches!(first.ending, Ending::Failure(_)), "{:?}", first.ending);
        prop_assert_eq!((first.ending, first.log, first.evidence), (second.ending, second.log, second.evidence));
    }
}
