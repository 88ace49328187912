//! Connects a module's imports to our WASI, and charges for each call.

use std::time::Instant;

use wasmtime::{Caller, Extern, ExternType, InstancePre, Linker, Module, Val, ValType};

use super::abi::{Call, Errno, Fault, Guest, Stop};
use super::process::Process;
use crate::domain::execution::Limit;

const WASI: &str = "wasi_snapshot_preview1";
const FUEL_PER_CALL: u64 = 100;

/// The rest of WASI. Language runtimes import these without needing them, so they link and answer `ENOSYS`.
const NOT_SERVED: &[&str] = &[
    "fd_advise",
    "fd_allocate",
    "fd_fdstat_set_rights",
    "fd_filestat_set_size",
    "fd_filestat_set_times",
    "fd_pwrite",
    "fd_renumber",
    "path_filestat_set_times",
    "path_link",
    "path_readlink",
    "path_remove_directory",
    "path_rename",
    "path_symlink",
    "path_unlink_file",
    "proc_raise",
    "sock_accept",
    "sock_recv",
    "sock_send",
    "sock_shutdown",
];

pub fn with_wasi(module: &Module) -> wasmtime::Result<InstancePre<Process>> {
    let mut linker = Linker::new(module.engine());
    linker.allow_shadowing(true); // A module may import one name twice.

    macro_rules! serve {
        ($($call:ident($($argument:ident),*);)*) => {$(
            linker.func_wrap(WASI, stringify!($call), |caller: Caller<'_, Process>, $($argument),*| {
                metered(caller, |process, guest| process.$call(guest, $($argument),*))
            })?;
        )*};
    }
    serve! {
        args_get(pointers, text);
        args_sizes_get(count, size);
        clock_res_get(clock, out);
        clock_time_get(clock, precision, out);
        environ_get(pointers, text);
        environ_sizes_get(count, size);
        fd_close(fd);
        fd_datasync(fd);
        fd_fdstat_get(fd, out);
        fd_fdstat_set_flags(fd, flags);
        fd_filestat_get(fd, out);
        fd_pread(fd, buffers, count, at, out);
        fd_prestat_dir_name(fd, out, room);
        fd_prestat_get(fd, out);
        fd_read(fd, buffers, count, out);
        fd_readdir(fd, buffer, room, from, out);
        fd_seek(fd, offset, whence, out);
        fd_sync(fd);
        fd_tell(fd, out);
        fd_write(fd, buffers, count, out);
        path_create_directory(fd, path, length);
        path_filestat_get(fd, lookup, path, length, out);
        path_open(fd, lookup, path, length, how, rights, inherited_rights, flags, out);
        poll_oneoff(wanted, events, count, out);
        random_get(buffer, length);
        sched_yield();
    }
    linker.func_wrap(WASI, "proc_exit", |caller: Caller<'_, Process>, code| {
        metered(caller, |process, guest| process.proc_exit(guest, code)).map(drop)
    })?;

    for import in module.imports().filter(|import| NOT_SERVED.contains(&import.name())) {
        if let ExternType::Func(signature) = import.ty()
            && matches!(signature.results().collect::<Vec<_>>()[..], [ValType::I32])
        {
            linker.func_new(WASI, import.name(), signature, |caller, _, results| {
                results[0] = Val::I32(metered(caller, |_, _| Err(Errno::NotImplemented.into()))?);
                Ok(())
            })?;
        }
    }
    linker.instantiate_pre(module)
}

fn metered(
    mut caller: Caller<'_, Process>,
    call: impl FnOnce(&mut Process, &mut Guest) -> Call,
) -> wasmtime::Result<i32> {
    // Setting the fuel postpones the guest's next pause, so one that keeps calling would never pause.
    if Instant::now() >= caller.data().deadline {
        return Err(Stop::Limit(Limit::Deadline).into());
    }
    let Some(Extern::Memory(memory)) = caller.get_export("memory") else {
        wasmtime::bail!("WASI was called from outside the module");
    };
    let fuel = caller.get_fuel()?;
    let (memory, process) = memory.data_and_store_mut(&mut caller);
    let mut guest = Guest { memory, fuel };
    let outcome = guest.spend(FUEL_PER_CALL).and_then(|()| call(process, &mut guest));
    let fuel = guest.fuel;
    caller.set_fuel(fuel)?;
    match outcome {
        Ok(()) => Ok(0),
        Err(Fault::Errno(errno)) => Ok(errno as i32),
        Err(Fault::Stop(stop)) => Err(stop.into()),
    }
}
