//! Reads a git repository's loose objects with gix-object. The store holds its `.git` folder.

mod store;

use gix_hash::{Kind::Sha1, ObjectId};
use gix_object::{ObjectRef, WriteTo};

/// Inflating stops here, so that a small object cannot use up the instance's memory.
const MOST_OBJECT_BYTES: usize = 4 << 20;

enum Error {
    Absent = -1,
    StoreFailed = -2,
    Garbage = -3,
}

impl From<store::Failed> for Error {
    fn from(_: store::Failed) -> Self {
        Error::StoreFailed
    }
}

/// The object's kind on a line, and then what `git cat-file -p` prints.
fn describe(name: &str) -> Result<Vec<u8>, Error> {
    let id = ObjectId::from_hex(name.as_bytes()).map_err(|_| Error::Garbage)?;
    let hex = id.to_string();
    let key = format!("objects/{}/{}", &hex[..2], &hex[2..]);
    let stored = store::get(&key)?.ok_or(Error::Absent)?;
    let loose = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&stored, MOST_OBJECT_BYTES)
        .map_err(|_| Error::Garbage)?;
    let mut hasher = gix_hash::hasher(Sha1);
    hasher.update(&loose);
    if hasher.try_finalize().ok() != Some(id) {
        return Err(Error::Garbage);
    }

    let object = ObjectRef::from_loose(&loose, Sha1).map_err(|_| Error::Garbage)?;
    let mut text = format!("{}\n", object.kind()).into_bytes();
    let ObjectRef::Tree(tree) = object else {
        object.write_to(&mut text).map_err(|_| Error::Garbage)?;
        return Ok(text);
    };
    for entry in tree.entries {
        let kind = match entry.mode {
            mode if mode.is_tree() => "tree",
            mode if mode.is_commit() => "commit",
            _ => "blob",
        };
        text.extend(format!("{:06o} {kind} {}\t", entry.mode.value(), entry.oid).bytes());
        text.extend(entry.filename.iter());
        text.push(b'\n');
    }
    Ok(text)
}

/// Describes the object whose id, in hex, is in a block from `alloc`, which this frees. Returns
/// `address << 32 | length` of a block for `dealloc`, or an `Error`.
///
/// # Safety
/// As for `store::take`.
#[no_mangle]
pub unsafe extern "C" fn show(address: *mut u8, length: usize) -> i64 {
    match describe(&String::from_utf8_lossy(&store::take(address, length))) {
        Ok(text) => {
            let block = Box::leak(text.into_boxed_slice());
            (block.as_ptr() as i64) << 32 | block.len() as i64
        }
        Err(error) => error as i64,
    }
}

/// # Safety
/// As for `store::take`.
#[no_mangle]
pub unsafe extern "C" fn dealloc(address: *mut u8, length: usize) {
    drop(store::take(address, length));
}

fn check_all() -> Result<i32, Error> {
    let mut report = String::new();
    let mut rejected = 0;
    for key in store::list("objects/")? {
        let name = key["objects/".len()..].replacen('/', "", 1);
        if ObjectId::from_hex(name.as_bytes()).is_err() {
            continue; // packs, and git's notes to itself
        }
        match describe(&name) {
            Err(Error::StoreFailed) => return Err(Error::StoreFailed),
            Err(_) => {
                rejected += 1;
                report += &format!("{name}\n");
            }
            Ok(_) => {}
        }
    }
    store::put("reports/rejected", report.as_bytes())?;
    Ok(rejected)
}

/// Checks every loose object, and puts the ids of the bad ones under `reports/rejected`. Returns
/// their number, or an `Error`.
#[no_mangle]
pub extern "C" fn fsck() -> i32 {
    check_all().unwrap_or_else(|error| error as i32)
}
