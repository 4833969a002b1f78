//! `//src/lib/fuchsia`
//!
//! Each attribute makes an `async fn` into a plain one of the same name, which holds the original.

use proc_macro::TokenStream;

/// src/lib/fuchsia/src/lib.rs at 2757563f7f91
#[proc_macro_attribute]
pub fn main(options: TokenStream, function: TokenStream) -> TokenStream {
    wrap("", "", function)
}

/// src/lib/fuchsia/src/lib.rs at 2757563f7f91
#[proc_macro_attribute]
pub fn test(options: TokenStream, function: TokenStream) -> TokenStream {
    wrap("#[::core::prelude::v1::test]", "::futures::executor::block_on", function)
}

fn wrap(attribute: &str, run: &str, mut function: TokenStream) -> TokenStream {
    let words = function.clone().into_iter().map(|token| token.to_string());
    let name = words.skip_while(|word| word != "fn").nth(1).unwrap();
    function.extend(format!("let _ = {run}({name}());").parse::<TokenStream>());
    let mut wrapper: TokenStream = format!("{attribute} fn {name}()").parse().unwrap();
    let body = proc_macro::Group::new(proc_macro::Delimiter::Brace, function);
    wrapper.extend([proc_macro::TokenTree::from(body)]);
    wrapper
}
