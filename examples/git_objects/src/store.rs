//! Ortet's store imports, behind a safe interface. Copy this file into a guest of your own.

mod host {
    #[link(wasm_import_module = "ortet")]
    extern "C" {
        pub fn get(key: *const u8, key_length: usize) -> i64;
        pub fn put(key: *const u8, key_length: usize, value: *const u8, length: usize) -> i32;
        pub fn list(prefix: *const u8, prefix_length: usize) -> i64;
    }
}

/// The store failed, or the call was not granted. The host's `Result.calls` says why.
pub struct Failed;

/// Room for `length` bytes, which the host fills. Whoever is given it calls `take`.
#[no_mangle]
pub extern "C" fn alloc(length: usize) -> *mut u8 {
    Box::into_raw(vec![0u8; length].into_boxed_slice()).cast()
}

/// # Safety
/// `address` and `length` must be those of one call to `alloc`, and be taken only once.
pub unsafe fn take(address: *mut u8, length: usize) -> Vec<u8> {
    Box::from_raw(std::ptr::slice_from_raw_parts_mut(address, length)).into_vec()
}

fn unpack(answer: i64) -> Result<Option<Vec<u8>>, Failed> {
    match answer {
        -1 => Ok(None),
        -2 => Err(Failed),
        0 => Ok(Some(Vec::new())),
        // The host got this block from `alloc`.
        _ => Ok(Some(unsafe { take((answer >> 32) as usize as *mut u8, answer as u32 as usize) })),
    }
}

pub fn get(key: &str) -> Result<Option<Vec<u8>>, Failed> {
    unpack(unsafe { host::get(key.as_ptr(), key.len()) })
}

pub fn put(key: &str, value: &[u8]) -> Result<(), Failed> {
    match unsafe { host::put(key.as_ptr(), key.len(), value.as_ptr(), value.len()) } {
        0 => Ok(()),
        _ => Err(Failed),
    }
}

pub fn list(prefix: &str) -> Result<Vec<String>, Failed> {
    let keys = unpack(unsafe { host::list(prefix.as_ptr(), prefix.len()) })?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&keys).split_terminator('\0').map(String::from).collect())
}
