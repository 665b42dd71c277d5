"""The pages. Streamlit would make its own navigation of a folder that was named `pages`."""
